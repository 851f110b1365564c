# One service name on two ports, and another service. Each check passes while a file of its own exists.
job "db" {
  group "db" {
    network {
      port "sql" {}
      port "admin" {}
    }

    service {
      name = "db"
      port = "sql"
      tags = ["standby"]
      check {
        type     = "http"
        path     = "/alive"
        interval = "1s"
        timeout  = "10s"
      }
      check {
        type     = "http"
        method   = "POST"
        path     = "/cgi-bin/ready"
        body     = "are you ready?"
        interval = "1s"
        timeout  = "10s"
      }
    }

    service {
      name = "db"
      port = "admin"
      tags = ["admin"]
    }

    service {
      name = "backups"
      port = "admin"
      check {
        type     = "script"
        task     = "db"
        command  = "/bin/test"
        args     = ["-e", "/local/backed-up"]
        interval = "1s"
        timeout  = "10s"
      }
    }

    task "db" {
      driver      = "docker"
      kill_signal = "SIGUSR2"
      config {
        image   = "busybox:1.37"
        command = "sh"
        ports   = ["sql", "admin"]
        args = ["-c", <<-EOT
          touch /local/alive /local/ready /local/backed-up
          httpd -p ${NOMAD_PORT_sql} -h /local
          trap 'echo "was told to stop"; sleep 3; exit 0' USR2
          sleep 3600 & wait
        EOT
        ]
      }
      template {
        destination = "local/cgi-bin/ready"
        perms       = "755"
        data        = <<-EOT
          #!/bin/sh
          if [ "$REQUEST_METHOD $(head -c $CONTENT_LENGTH)" = "POST are you ready?" ] && [ -e /local/ready ]
          then printf 'Status: 200 OK\r\n\r\n'
          else printf 'Status: 503 Not ready\r\n\r\n'
          fi
        EOT
      }
    }
  }
}
