# Reads both versions of KV, as variables and as a file.
job "relay" {
  group "relay" {
    task "relay" {
      driver = "docker"
      vault {}
      config {
        image      = "busybox:1.37"
        entrypoint = ["sh", "-c", "trap 'cat /secrets/flag' HUP; env >/tmp/env; while :; do sleep 3600 & wait; done"]
      }
      template {
        destination = "secrets/env"
        env         = true
        data        = "PASSWORD={{ with secret \"secret/data/default/relay\" }}{{ .Data.data.password }}{{ end }}"
      }
      template {
        destination   = "secrets/flag"
        data          = "{{ with secret \"kv/flags\" }}the flag is {{ .Data.colour }}{{ end }} {{ key \"app/level\" }}\n"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }
    }
  }
}
