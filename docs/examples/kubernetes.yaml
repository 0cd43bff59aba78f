# Profiles an unmodified image: an init container copies the library into a shared volume.
# Inside `kubectl exec`, /pprofshim/pprofshim-report reads the profiles.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  selector:
    matchLabels:
      app: redis
  template:
    metadata:
      labels:
        app: redis
    spec:
      volumes:
        - name: pprofshim
          emptyDir: {}
      initContainers:
        - name: pprofshim
          image: registry.example.com/pprofshim:1 # built from carrier.Dockerfile
          volumeMounts:
            - name: pprofshim
              mountPath: /pprofshim
      containers:
        - name: redis
          image: redis:7
          env:
            - name: LD_PRELOAD
              value: /pprofshim/libpprofshim.so
            # That is enough for kubectl port-forward. A scraper needs PPROF_ADDR=:6060 and a token.
          volumeMounts:
            - name: pprofshim
              mountPath: /pprofshim
              readOnly: true
