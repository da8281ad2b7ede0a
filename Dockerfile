FROM python:3.11-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /tmp/warmfeed/
COPY src /tmp/warmfeed/src
RUN pip install --no-cache-dir --constraint /tmp/warmfeed/constraints.txt "/tmp/warmfeed[postgres]" \
    && rm -rf /tmp/warmfeed \
    && useradd --create-home --home-dir /data warmfeed

USER warmfeed
WORKDIR /data
VOLUME /data
ENV NUMBA_CACHE_DIR=/data/.cache/numba
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]

ENTRYPOINT ["warmfeed"]
CMD ["serve", "--host", "0.0.0.0"]
