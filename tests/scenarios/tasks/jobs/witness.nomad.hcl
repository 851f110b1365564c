# Runs under Nomad and under Drover, and writes down its variables, its files and its signals.
variable "report" {}

job "witness" {
  meta {
    Team-Name = "storage"
  }

  group "Main_Group" {
    network {
      port "http" {}
      port "admin" {
        static = 7411
      }
    }

    task "before" {
      driver = "raw_exec"
      lifecycle {
        hook = "prestart"
      }
      config {
        command = "sh"
        args    = ["-c", "echo prestart >>${var.report}; echo shared >../alloc/data/note"]
      }
    }

    task "main" {
      driver = "raw_exec"
      env {
        GREETING = "hello from ${NOMAD_TASK_NAME} in ${node.datacenter}"
        LEVEL    = "overridden"
      }
      resources {
        cpu    = 50
        memory = 64
      }
      template {
        destination = "local/env"
        env         = true
        data        = "LEVEL=debug\nQUOTED=\"two words\"\n"
      }
      template {
        destination = "secrets/conf/key"
        perms       = "440"
        data        = "{{ env \"NOMAD_GROUP_NAME\" }} {{ env \"NOMAD_META_Team_Name\" | toUpper }}\n"
      }
      template {
        destination = "local/witness.sh"
        data        = <<-EOT
          #!/bin/sh
          exec >>${var.report}
          env | grep -E '^(NOMAD_|GREETING|LEVEL|QUOTED)' | sort
          for file in local/env secrets/conf/key ../alloc/data/note; do
            echo "$file $(stat -c %a $file): $(head -n 1 $file)"
          done
          [ local -ef "$NOMAD_TASK_DIR" ] && [ ../alloc -ef "$NOMAD_ALLOC_DIR" ] && echo "its directories are in place"
          trap 'echo got HUP' HUP
          trap 'echo got INT; kill $!; exit 0' INT
          echo running
          sleep 3600 &
          until wait; do :; done
        EOT
      }
      config {
        command = "local/witness.sh"
      }
    }

    task "after" {
      driver = "raw_exec"
      lifecycle {
        hook = "poststop"
      }
      config {
        command = "sh"
        args    = ["-c", "echo poststop >>${var.report}"]
      }
    }
  }
}
