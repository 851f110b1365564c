# Notes each start on its node's disk, and prints all that it finds there.
variable "release" {}

job "ledger" {
  group "ledger" {
    update {
      min_healthy_time = "1s"
    }

    task "book" {
      driver       = "docker"
      kill_timeout = "1s"

      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "echo ${var.release} >>/data/starts; xargs echo starts: </data/starts; exec sleep 3600"]
        volumes = ["/var/lib/ledger:/data"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
