# Runs a program from an archive, with the node's shell. It also takes two versions of a Git repository.
variable "checksum" {}
variable "commit" {}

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
      artifact {
        source      = "git::http://10.77.0.1:8000/cgi-bin/git/site//docs?ref=${var.commit}"
        destination = "local/first"
      }
      artifact {
        source      = "git::http://10.77.0.1:8000/cgi-bin/git/site?ref=v2"
        destination = "local/second"
      }
      config {
        command = "report.sh"
        args    = ["${NOMAD_TASK_NAME}"]
      }
    }
  }
}
