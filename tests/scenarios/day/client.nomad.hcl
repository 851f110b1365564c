# On every node, asks the shop's Service for its page five times a second, and prints each answer.
variable "address" {}

job "client" {
  type = "system"

  group "client" {
    task "ask" {
      driver       = "docker"
      kill_timeout = "1s"

      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "while usleep 200000; do timeout 30 wget -qO- http://${var.address}/ 2>&1 || echo failed; done"]
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
