# A Nomad job with two tasks, a template, a check and a dynamic port.
#
#   drover job import examples/greeter.nomad.hcl   # prints the Job
#   drover job run examples/greeter.nomad.hcl --var greeting=Howdy
#   drover service info greeter                    # its address
variable "greeting" {
  default = "Hello"
}

job "greeter" {
  group "web" {
    network {
      mode = "bridge"

      port "http" {}
    }

    service {
      name     = "greeter"
      provider = "nomad"
      port     = "http"
      tags     = ["instance-${NOMAD_ALLOC_INDEX}"]

      check {
        type     = "http"
        path     = "/time"
        interval = "1s"
        timeout  = "2s"
      }
    }

    task "clock" {
      driver = "docker"

      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "while sleep 1; do echo $(date) >${NOMAD_ALLOC_DIR}/time; echo tick; done"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }

    task "server" {
      driver = "docker"

      config {
        image   = "busybox:1.37"
        command = "httpd"
        args    = ["-f", "-p", "${NOMAD_PORT_http}", "-h", "${NOMAD_ALLOC_DIR}"]
      }

      template {
        destination = "${NOMAD_ALLOC_DIR}/index.html"
        data        = <<-EOT
          ${var.greeting} from {{ env "NOMAD_ALLOC_NAME" }} on {{ env "node.unique.name" }}
        EOT
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
