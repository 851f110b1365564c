# A worker that keeps crashing. The kubelet restarts it in place, then Drover tries two other nodes.
#
#   kubectl apply -f examples/reschedule.yaml
#   kubectl get pods -l drover.dev/job=worker -o wide --watch
#   kubectl get djob/worker -o wide       # BackingOff, and in the end RescheduleLimit
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: worker
spec:
  groups:
    - name: app
      # One more crash than this within the interval fails the pod.
      restart: {attempts: 1, interval: 5m}
      # The next pod comes 5 s later, and the one after it 10 s. A third must wait out the hour.
      reschedule: {attempts: 2, interval: 1h, delay: 5s, delayFunction: Exponential}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: worker
              image: busybox:1.37
              command: [sh, -c, "sleep 3; exit 1"]
              resources:
                requests: {cpu: 10m, memory: 16Mi}
