# Gemma 4 31B on two GPUs. Set the image to one built from the Dockerfile. The model needs no token of the hub.
# For an API key, or a token for a gated or private model:
#   kubectl create secret generic troupe --from-literal=VLLM_API_KEY=... --from-literal=HF_TOKEN=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: troupe
spec:
  replicas: 1
  # A rolling update would wait for ever for two more GPUs.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: troupe}
  template:
    metadata:
      labels: {app: troupe}
    spec:
      # The preStop pause, then --shutdown-timeout, then time to exit.
      terminationGracePeriodSeconds: 150
      containers:
        - name: troupe
          image: troupe:0.1.0
          args:
            - google/gemma-4-31B-it
            - --device=cuda
            - --tensor-parallel-size=2
            - --gpu-memory-utilization=0.7
            - --max-num-batched-tokens=4096
            - '--speculative-config={"model": "google/gemma-4-31B-it-assistant", "num_speculative_tokens": 4, "method": "mtp"}'
            - --enable-auto-tool-choice
            - --tool-call-parser=gemma4
            - --reasoning-parser=gemma4
            - --kv-offloading-size=200
            - --shutdown-timeout=120
            - --log-format=json
          envFrom:
            - secretRef: {name: troupe, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            # The host tier counts as the container's memory.
            limits: {nvidia.com/gpu: 2, memory: 232Gi}
            # The weights take 63 GB of the node's disk, unless their volume is a persistent one.
            requests: {cpu: 8, ephemeral-storage: 80Gi}
          # The first start downloads the weights, so it may take an hour.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 720
          # /health stays 200 through a recovery, so this probe does not cut one short.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # The only replica stays in its Service through a recovery, and new requests wait.
          # With several replicas use /ready, which sends those requests to the others.
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          lifecycle:
            # Routers need a moment to stop sending new requests.
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: models, mountPath: /root/.cache/huggingface}
            - {name: shm, mountPath: /dev/shm}
            - {name: state, mountPath: /var/lib/troupe}
      volumes:
        # A persistent volume here saves each new pod the download.
        - name: models
          emptyDir: {}
        # NCCL uses /dev/shm between GPUs that have no direct link.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
        # Incident files outlive a restart of the container here. On a persistent volume they outlive the pod.
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: troupe
spec:
  selector: {app: troupe}
  ports:
    - {name: http, port: 8000, targetPort: http}
