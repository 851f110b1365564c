# Each instance adds a line to a file in its own node's directory.
variable "release" {}

job "ledger" {
  type = "system"

  group "ledger" {
    volume "state" {
      type   = "host"
      source = "ledger_state"
    }

    task "ledger" {
      driver = "docker"
      volume_mount {
        volume      = "state"
        destination = "/state"
      }
      config {
        image    = "busybox:1.37"
        hostname = "${attr.unique.hostname}"
        command  = "sh"
        args     = ["-c", "echo $(hostname) ${var.release} >>/state/starts; trap 'exit 0' TERM; sleep 3600 & wait"]
      }
    }
  }
}
