# One task has a credential whose lease runs out, and the other a token that does.
job "leases" {
  update {
    min_healthy_time = "1s"
  }

  group "leases" {
    task "credential" {
      driver = "docker"
      vault {
        env = false
      }
      config {
        image      = "busybox:1.37"
        entrypoint = ["sh", "-c", "echo $LEASE >>/alloc/data/leases; trap 'exit 0' TERM; sleep 3600 & wait"]
      }
      template {
        destination = "secrets/env"
        env         = true
        data        = "LEASE={{ with secret \"consul/creds/app\" }}{{ .LeaseID }}{{ end }}"
      }
    }

    task "token" {
      driver = "docker"
      vault {
        role          = "brief"
        change_mode   = "signal"
        change_signal = "SIGUSR1"
      }
      config {
        image = "busybox:1.37"
        entrypoint = ["sh", "-c", <<-EOT
          trap '[ $(cat /secrets/vault_token) != $VAULT_TOKEN ] && echo "has a new token"' USR1
          while :; do sleep 3600 & wait; done
        EOT
        ]
      }
    }
  }
}
