# Your agents, with Outrider as a native sidecar on a shared Unix socket. Needs Kubernetes 1.29 or later.
# Replace the two images. docs/deployment.md says how to make the Secret.
apiVersion: v1
kind: Pod
metadata:
  name: agents
  labels: {app.kubernetes.io/name: agents}
spec:
  securityContext:
    runAsNonRoot: true
    # Every container joins this group, which is what lets the agents open the socket (mode 0660).
    fsGroup: 7411
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: outrider
      image: outrider
      imagePullPolicy: IfNotPresent
      # This makes it a sidecar: it serves before the agents start, and stops after they have.
      restartPolicy: Always
      env:
        # The kubelet probes the pod's address, in plaintext. Only the health service answers there without a token.
        - {name: OUTRIDER_LISTEN, value: "0.0.0.0:7411 unix:/run/outrider/outrider.sock"}
        - {name: OUTRIDER_TOKENS, value: /etc/outrider/tokens.yaml}
        - {name: OUTRIDER_LOG_FORMAT, value: json}
        # The proxy is for this pod alone. It holds the providers' keys, so the agents cannot go round it.
        - {name: OUTRIDER_PROXY, value: "127.0.0.1:7413"}
        - name: OUTRIDER_OPENAI_API_KEY
          valueFrom:
            secretKeyRef: {name: outrider, key: openai, optional: true}
        - name: OUTRIDER_ANTHROPIC_API_KEY
          valueFrom:
            secretKeyRef: {name: outrider, key: anthropic, optional: true}
      startupProbe:
        grpc: {port: 7411}
        periodSeconds: 1
        timeoutSeconds: 3
        failureThreshold: 120
      readinessProbe:
        grpc: {port: 7411}
        periodSeconds: 5
        timeoutSeconds: 3
      # Patient, since the sidecar recovers by itself from a store that fails for a while.
      livenessProbe:
        grpc: {port: 7411}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 12
      resources:
        requests: {cpu: 250m, memory: 512Mi}
        limits: {cpu: "2", memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/outrider}
        - {name: data, mountPath: /data}
        - {name: scratch, mountPath: /tmp}
        - {name: tokens, mountPath: /etc/outrider, readOnly: true}
  containers:
    - name: agents
      image: your-agents
      env:
        - {name: OUTRIDER_ADDRESS, value: "unix:/run/outrider/outrider.sock"}
        - name: OUTRIDER_TOKEN
          valueFrom:
            secretKeyRef: {name: outrider, key: token}
        - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:7413/openai/v1"}
        - {name: OPENAI_API_KEY, value: "$(OUTRIDER_TOKEN)"}
        - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:7413/anthropic"}
        - {name: ANTHROPIC_API_KEY, value: "$(OUTRIDER_TOKEN)"}
      resources:
        requests: {cpu: 250m, memory: 256Mi}
        limits: {memory: 1Gi}
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/outrider, readOnly: true}
  volumes:
    - name: socket
      emptyDir: {medium: Memory, sizeLimit: 1Mi}
    - name: scratch
      emptyDir: {}
    - name: data
      persistentVolumeClaim: {claimName: outrider-data}
    - name: tokens
      secret:
        secretName: outrider
        items: [{key: tokens.yaml, path: tokens.yaml}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: outrider-data
spec:
  # SQLite needs a block device, not a network file system, and one sidecar at a time.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
