# A web service. Its release decides how it behaves: "crashing" exits, and "sick" fails its check.
variable "release" {}

variable "canary" {
  default = 0
}

job "my_shop" {
  group "web" {
    count          = 3
    shutdown_delay = "5s"

    update {
      canary           = var.canary
      min_healthy_time = "2s"
      healthy_deadline = var.release == "crashing" || var.release == "sick" ? "20s" : "3m"
      auto_revert      = var.release == "crashing"
    }

    migrate {
      min_healthy_time = "2s"
    }

    spread {
      attribute = "${node.unique.name}"
    }

    network {
      port "http" {}
    }

    service {
      name     = "shop"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "10s"
      }
    }

    task "server" {
      driver       = "docker"
      kill_timeout = "1s"

      config {
        image   = "busybox:1.37"
        command = "sh"
        ports   = ["http"]
        args = ["-c", <<-EOT
          [ ${var.release} != crashing ] || { echo "cannot open <orders> & <stock>" >&2; exit 7; }
          mkdir /www && echo "shop ${var.release}" >/www/index.html
          [ ${var.release} = sick ] || touch /www/health
          exec httpd -f -p ${NOMAD_PORT_http} -h /www
        EOT
        ]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
