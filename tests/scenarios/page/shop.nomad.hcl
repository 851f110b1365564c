variable "tag" {
  default = "1"
}

job "my_shop" {
  meta {
    owner = "<marquee>till</marquee>"
  }

  group "front_end" {
    count = 2

    update {
      canary           = 1
      min_healthy_time = "1s"
    }

    network {
      port "web" { to = 8080 }
      port "admin" { static = 9099 }
    }

    service {
      name     = "shop"
      port     = "web"
      provider = "nomad"
      tags     = ["<marquee>sale</marquee>"]
    }

    task "till" {
      driver = "docker"

      config {
        image = "example.test/shop:${var.tag}"
        ports = ["web", "admin"]
      }

      env {
        GREETING = <<-EOT
          two
          lines
        EOT
      }
    }
  }
}
