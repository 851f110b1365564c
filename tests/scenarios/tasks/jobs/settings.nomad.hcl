# Tasks that read one key, each with its own answer to a change, and one that reads what the first has made.
job "settings" {
  update {
    min_healthy_time = "1s"
  }

  group "app" {
    network {
      mode = "bridge"
      port "http" {}
    }

    restart {
      attempts = 1
      mode     = "fail"
    }

    task "prepare" {
      driver = "docker"
      lifecycle {
        hook = "prestart"
      }
      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "cat /local/level >>/alloc/data/prepared"]
      }
      template {
        destination = "local/level"
        data        = "{{ key \"app/level\" }}\n"
      }
    }

    task "signalled" {
      driver = "docker"
      user   = "1000:1000"
      config {
        image   = "busybox:1.37"
        command = "sh"
        args = ["-c", <<-EOT
          echo " and edited" >>/local/app.conf || exit 1
          trap 'echo "reloaded $(cat /local/app.conf)"' HUP
          trap 'echo "was poked"' USR1
          trap 'exit 0' TERM
          echo "started with $(cat /local/app.conf)"
          while :; do sleep 3600 & wait; done
        EOT
        ]
      }
      template {
        destination   = "local/app.conf"
        data          = "{{ key \"app/level\" }}"
        perms         = "600"
        uid           = 1000
        gid           = 1000
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }
    }

    task "scripted" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sleep"
        args    = ["3600"]
      }
      template {
        destination = "secrets/level"
        data        = "{{ key \"app/level\" }}"
        change_mode = "script"
        change_script {
          command = "/bin/sh"
          args    = ["-c", "echo ${NOMAD_TASK_NAME} saw $(cat /secrets/level) >/tmp/seen"]
        }
      }
    }

    task "quiet" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sleep"
        args    = ["3600"]
        volumes = ["local/app.conf:/etc/app/app.conf"]
      }
      template {
        destination = "local/app.conf"
        data        = "{{ key \"app/level\" }} at {{ env \"NOMAD_ALLOC_IP_http\" }}"
        change_mode = "noop"
      }
      artifact {
        source      = "http://10.77.0.1:8000/routes.tpl"
        destination = "local/"
      }
      template {
        source      = "local/routes.tpl"
        destination = "local/routes"
        change_mode = "noop"
      }
    }

    task "reader" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sleep"
        args    = ["3600"]
      }
      template {
        destination = "local/copy"
        data        = "{{ file \"/alloc/data/prepared\" }}"
      }
    }

    task "restarted" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "printf '%s ' $LEVEL >>/alloc/data/starts; trap 'exit 0' TERM; sleep 3600 & wait"]
      }
      template {
        destination = "local/env"
        env         = true
        data        = "LEVEL={{ key \"app/level\" }}"
        wait {
          min = "1s"
          max = "4s"
        }
      }
    }
  }
}
