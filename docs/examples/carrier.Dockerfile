# An image that only carries the profiler and pprofshim-report, for the init container in
# kubernetes.yaml.
ARG IMAGE=busybox:stable
FROM ${IMAGE}

COPY pprofshim /opt/pprofshim
USER 65534
CMD ["cp", "-R", "/opt/pprofshim/.", "/pprofshim"]
