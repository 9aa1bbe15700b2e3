# Kubernetes, with the KubeRay operator 1.6 or newer. Replace IMAGE with your build of cluster/Dockerfile.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tabmixer-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tabmixer
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # Ray's dashboard listens inside the pod network, where the operator expects it; the token guards it.
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        # This autoscaler takes a pod for one Ray node, so no pod may start Ray a second time.
        restartPolicy: Never
        securityContext: {fsGroup: 1000}
        containers:
          - name: head
            image: IMAGE
            env:
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              # maxReplicas times the GPUs of a worker: the search asks for this many.
              - {name: TABMIXER_MAX_GPUS, value: "4"}
            # Compiles the CPU kernels before any search, if the image was built on another CPU model than this node's.
            lifecycle:
              postStart:
                exec:
                  command: [python, -I, -c, 'from tabmixer.model.cpu.network import load_kernels; load_kernels()']
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: results, mountPath: /home/ray/results}
        volumes:
          - name: results
            persistentVolumeClaim: {claimName: tabmixer-results}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: IMAGE
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_worker_niceness, value: "0"}
              resources:
                requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: 1}
                limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: 1}
