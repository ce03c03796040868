# The image of the Dockerfile beside this file, for Alloy or Parca to scrape. Push it to your
# registry, put that name in `image`, and make the token:
#
#     kubectl create namespace profiled
#     kubectl -n profiled create secret generic sonde --from-literal=token="$(openssl rand -hex 24)"
#
# Any pod of the cluster can reach this redis, unless a NetworkPolicy or --requirepass stops it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
  namespace: profiled
spec:
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis, profiler: sonde }
    spec:
      containers:
        - name: redis
          image: redis-profiled
          env:
            - { name: SONDE_HTTP, value: "0.0.0.0:6060" }
            - { name: SONDE_HTTP_TOKEN, value: "@/etc/sonde/token" }
            - { name: SONDE_MEMORY_LIMIT, value: 128M }
            # Or push, in place of the first two:
            # - { name: SONDE_PUSH, value: "http://pyroscope:4040" }
            # - { name: SONDE_SERVICE, value: redis }
          ports:
            - { name: redis, containerPort: 6379 }
            - { name: sonde, containerPort: 6060 }
          resources:
            # The program's own need, and SONDE_MEMORY_LIMIT.
            limits: { memory: 1152Mi }
          volumeMounts:
            - { name: token, mountPath: /etc/sonde, readOnly: true }
            - { name: profiles, mountPath: /profiles }
      volumes:
        - name: token
          secret: { secretName: sonde }
        # It outlives the container, so a killed one's recording is there after the restart.
        - name: profiles
          emptyDir: {}
