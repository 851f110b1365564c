# web.json is this job as a server stores it.
variable "ports" {
  type    = map(number)
  default = { http = 8080 }
}

locals {
  tags = [for name, port in var.ports : "${name}=${port}"]
}

job "web" {
  namespace = "default"
  node_pool = "default"

  group "app" {
    count = 0

    update {
      canary = 1
    }

    restart {
      attempts = 0
    }

    network {
      dynamic "port" {
        for_each = var.ports
        labels   = [port.key]
        content {
          to = port.value
        }
      }
    }

    task "server" {
      driver = "docker"

      config {
        image = "example/web:1"
        args  = ["-p", "${NOMAD_PORT_http}"]
      }

      restart {
        attempts = 2
      }

      service {
        name = "web"
        port = "http"
        tags = local.tags

        check {
          type     = "tcp"
          interval = "90s"
          timeout  = "1500ms"
        }
      }

      template {
        destination = "local/ports"
        data        = <<-EOT
          %{ for tag in local.tags }${tag}%{ endfor }
        EOT
      }
    }
  }
}
