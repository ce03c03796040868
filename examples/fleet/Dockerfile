# redis-server under Sonde. Put Sonde's .deb beside this file, then:
#
#     docker build -t redis-profiled .
#     docker run -p 127.0.0.1:6379:6379 -v profiles:/profiles redis-profiled
#     docker exec CONTAINER sonde report pid:1
#
# Sonde needs no capability here, since it runs as the same user as the program.
FROM debian:12-slim
COPY sonde_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates redis-server /tmp/sonde_*.deb \
    && rm -rf /tmp/sonde_*.deb /var/lib/apt/lists/* \
    && install -d -o redis /profiles
USER redis

# Pids repeat in containers, so the time tells the recordings apart.
ENV SONDE_OUTPUT=/profiles/%t

# As the first process, `sonde run` passes signals on and reaps orphans. With --exec the container
# would end, and take the collector with it, before the last save.
ENTRYPOINT ["sonde", "run", "--"]

# In protected mode redis refuses every client from outside the container. Without it, whoever
# reaches the port is let in: add --requirepass before you publish that beyond loopback.
CMD ["redis-server", "--save", "", "--protected-mode", "no"]
