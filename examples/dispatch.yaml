# One run of the Job in parameterized.yaml. Its name is generated, so use `create`, not `apply`.
#
#   kubectl create -f examples/dispatch.yaml
#   kubectl get djob --field-selector spec.dispatch.job=greet
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  generateName: greet-
spec:
  type: Batch
  dispatch:
    job: greet
    meta: {name: Ada}
    payload: |
      Your order has shipped.
    # Create this twice, and the second ends as Duplicate without running.
    idempotencyKey: order-1042
