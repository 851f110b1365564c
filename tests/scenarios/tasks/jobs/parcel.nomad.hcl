# Both drivers read a dispatch's payload, by both of its paths.
job "parcel" {
  type = "batch"

  parameterized {
    payload = "required"
  }

  group "readers" {
    dynamic "task" {
      for_each = ["exec", "raw_exec"]
      labels   = [task.value]

      content {
        driver = task.value

        dispatch_payload {
          file = "in.txt"
        }

        config {
          command = "/bin/sh"
          args    = ["-ec", "grep sealed local/in.txt; grep sealed $NOMAD_TASK_DIR/in.txt; touch tmp/own"]
        }
      }
    }
  }
}
