"""Named entities: a dictionary from Wikidata, and a BiLSTM-CRF (Lample et al., 2016) that reads it."""
