# Runs a program from an archive, with the node's shell.
variable "checksum" {}

job "confined" {
  type = "batch"

  group "confined" {
    restart {
      attempts = 0
    }

    task "report" {
      driver = "exec"
      artifact {
        source = "http://10.77.0.1:8000/tools.tar.gz"
        options {
          checksum = "sha256:${var.checksum}"
        }
      }
      config {
        command = "report.sh"
        args    = ["${NOMAD_TASK_NAME}"]
      }
    }
  }
}
