# Adds the profiler to an existing image. Build it beside the unpacked tarball, renamed pprofshim/.
ARG IMAGE=redis:7
FROM ${IMAGE}

COPY pprofshim /opt/pprofshim
# So that `docker exec` and `kubectl exec` find pprofshim-report.
ENV PATH=$PATH:/opt/pprofshim

# The image keeps its own ENTRYPOINT and CMD. It serves on the container's loopback only; to publish
# the port, run it with PPROF_ADDR=:6060 and a PPROF_TOKEN.
ENV LD_PRELOAD=/opt/pprofshim/libpprofshim.so
