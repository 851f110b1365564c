# A web service that stops at once when it is told to.
variable "release" {}

job "backend" {
  group "web" {
    count = 3

    update {
      min_healthy_time = "2s"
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
      name = "backend"
      port = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "10s"
      }
    }

    task "server" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sh"
        ports   = ["http"]
        args = ["-c", <<-EOT
          echo "release ${var.release}" >/local/index.html
          httpd -p ${NOMAD_PORT_http} -h /local
          trap 'exit 0' TERM
          sleep 3600 & wait
        EOT
        ]
      }
    }
  }
}
