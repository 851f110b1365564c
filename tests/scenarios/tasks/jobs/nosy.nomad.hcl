# Asks for another job's secret.
job "nosy" {
  group "nosy" {
    task "nosy" {
      driver = "docker"
      vault {}
      config {
        image      = "busybox:1.37"
        entrypoint = ["cat", "/secrets/theirs"]
      }
      template {
        destination = "secrets/theirs"
        data        = "{{ with secret \"secret/default/relay\" }}{{ .Data.data.password }}{{ end }}"
      }
    }
  }
}
