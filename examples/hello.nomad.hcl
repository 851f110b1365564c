# The job of docs/tutorial.md: three web servers, spread over the nodes and updated with a canary.
variable "greeting" {
  default = "Hello"
}

job "hello" {
  group "web" {
    count = 3

    spread {
      attribute = "${node.unique.name}"
    }

    # The times are short so that the tutorial is. Both default to 10s.
    update {
      canary           = 1
      min_healthy_time = "2s"
    }

    migrate {
      min_healthy_time = "2s"
    }

    network {
      port "http" {}
    }

    service {
      name        = "hello"
      provider    = "nomad"
      port        = "http"
      tags        = ["live"]
      canary_tags = ["canary"]

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "server" {
      driver       = "docker"
      kill_timeout = "1s"

      config {
        image   = "busybox:1.37"
        command = "sh"
        ports   = ["http"]
        args    = ["-c", "echo ${var.greeting} >/tmp/index.html; exec httpd -f -p ${NOMAD_PORT_http} -h /tmp"]
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
