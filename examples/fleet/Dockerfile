# redis-server under Sonde. Put Sonde's .deb beside this file, then:
#
#     docker build -t redis-profiled .
#     docker run --cap-add SYS_PTRACE -v profiles:/profiles redis-profiled
#     docker exec CONTAINER sonde report pid:1
#
# SYS_PTRACE is needed only for full thread dumps of a program that changes its user.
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
CMD ["redis-server", "--save", ""]
