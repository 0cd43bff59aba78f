# Profiles an unmodified image: an init container copies the library into a shared volume.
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
          image: registry.example.com/pprofshim # built from carrier.Dockerfile
          volumeMounts:
            - name: pprofshim
              mountPath: /pprofshim
      containers:
        - name: redis
          image: redis:7
          env:
            - name: LD_PRELOAD
              value: /pprofshim/libpprofshim.so
            # Enough for kubectl port-forward. A scraper needs ":6060", and then a token.
            - name: PPROF_ADDR
              value: "127.0.0.1:6060"
          volumeMounts:
            - name: pprofshim
              mountPath: /pprofshim
              readOnly: true
