# A proxy that reads its upstreams when it gets SIGHUP, and never tries a second one. A client asks it all the time.
job "proxy" {
  constraint {
    attribute = "${node.unique.name}"
    value     = "n1"
  }

  group "proxy" {
    network {
      mode = "bridge"
    }

    task "proxy" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sh"
        args = ["-c", <<-EOT
          load() { cp /local/upstreams /tmp/next && mv /tmp/next /tmp/loaded; }
          trap load HUP
          load
          nc -ll -p 8080 -e sh -c 'exec nc $(shuf -n 1 /tmp/loaded)' &
          while :; do sleep 3600 & wait; done
        EOT
        ]
      }
      template {
        destination   = "local/upstreams"
        data          = "{{ range service \"backend\" }}{{ .Address }} {{ .Port }}\n{{ end }}"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }
    }

    task "client" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "while usleep 100000; do timeout 30 wget -qO- http://127.0.0.1:8080/ 2>&1 || echo failed; done"]
      }
    }
  }
}
