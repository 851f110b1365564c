# Three instances, each of which needs the addresses of all three before it listens.
job "peers" {
  update {
    max_parallel     = 1
    min_healthy_time = "2s"
  }

  group "member" {
    count = 3

    network {
      port "gossip" {}
    }

    service {
      name     = "members"
      provider = "nomad"
      port     = "gossip"
      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "member" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sh"
        ports   = ["gossip"]
        args = ["-c", <<-EOT
          cp /local/members /tmp/started-with
          [ $(grep -c : /local/members) = 3 ] && httpd -p ${NOMAD_PORT_gossip}
          trap 'exit 0' TERM
          sleep 3600 & wait
        EOT
        ]
      }
      template {
        destination = "local/members"
        data        = <<-EOT
          {{ key "cluster/name" }}
          {{ range nomadService "members" }}{{ .Address }}:{{ .Port }}
          {{ end }}
        EOT
      }
    }
  }
}
