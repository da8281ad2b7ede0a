import logging
from contextlib import contextmanager

import pytest


@contextmanager
def mock_s3():
    """On loopback, with the bucket `logs`, and with made-up keys so that none are looked for elsewhere."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    variables = {"ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        (system := s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)).makedirs(
            "logs", exist_ok=True
        )
        try:
            yield system
        finally:
            system.rm("logs", recursive=True)  # the mock's buckets outlive its server
            server.stop()
