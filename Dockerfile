FROM python:3.14-slim AS build
RUN python -m venv /opt/ensemblery
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY app app
COPY migrations migrations
RUN /opt/ensemblery/bin/pip install --no-cache-dir --constraint requirements.lock ".[dask]"

FROM python:3.14-slim
COPY --from=build /opt/ensemblery /opt/ensemblery
ENV PATH=/opt/ensemblery/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 ensemblery && install -d -o ensemblery /data
USER 10001
# The default SQLite database and the compiled kernels both outlive the container here.
ENV XDG_CACHE_HOME=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=4); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["ensemblery"]
CMD ["serve", "--host", "0.0.0.0"]
