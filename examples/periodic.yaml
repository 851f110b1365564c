# A report every minute. Each run is a Job of its own, named after its scheduled time.
#
#   kubectl apply -f examples/periodic.yaml
#   kubectl get djob/report -o wide                # the next run
#   kubectl get djob -l drover.dev/parent=report   # the runs so far
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: report
spec:
  type: Batch
  periodic:
    # Minute, hour, day, month and weekday. '30 2 * * 1-5' would be 02:30 on weekdays.
    crons: ['* * * * *']
    timeZone: Europe/Oslo
    # Skip a run while the one before it has not finished.
    prohibitOverlap: true
    completedHistory: 2
    failedHistory: 1
  groups:
    - name: report
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: report
              image: busybox:1.37
              command: [sh, -c, 'echo "$NOMAD_JOB_NAME ran at $(date)"']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
