# Adds the profiler to an existing image. Build it beside the unpacked tarball, renamed pprofshim/.
ARG IMAGE=redis:7
FROM ${IMAGE}

COPY pprofshim /opt/pprofshim

# A published port arrives on the container's own interface, not on its loopback.
ENV PPROF_ADDR=:6060
EXPOSE 6060

# This replaces the image's own ENTRYPOINT and clears its CMD, so CMD repeats both.
ENTRYPOINT ["/opt/pprofshim/pprofshim", "--"]
CMD ["docker-entrypoint.sh", "redis-server"]
