FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY cordstream ./cordstream
COPY deploy/trim-image.sh ./
RUN python -m venv /opt/cordstream \
 && /opt/cordstream/bin/pip install --no-cache-dir ".[fast]" \
 && ./trim-image.sh /opt/cordstream

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent \
      --shell /usr/sbin/nologin cordstream \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/cordstream
COPY --from=build /opt/cordstream /opt/cordstream

# Kernels are compiled for the CPU that runs them, so they cannot be built in. They are cached in
# /tmp, the one folder beside the state that the daemon can write to.
ENV PATH="/opt/cordstream/bin:$PATH" \
    NUMBA_CACHE_DIR=/tmp/kernels \
    CORDSTREAM_STATE=/var/lib/cordstream/state \
    CORDSTREAM_HTTP__LISTEN=0.0.0.0:8470

# A cordstream.toml mounted here is found without a flag.
WORKDIR /etc/cordstream
USER 10001:10001
VOLUME /var/lib/cordstream
EXPOSE 8470
HEALTHCHECK --interval=15s --timeout=10s --start-period=3m \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cordstream"]
CMD ["run"]
