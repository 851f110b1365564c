# Finds others by the names that Consul and Docker would give them.
job "caller" {
  group "caller" {
    task "caller" {
      driver = "docker"
      config {
        image       = "busybox:1.37"
        command     = "sleep"
        args        = ["3600"]
        extra_hosts = ["node.example.org:host-gateway"]
      }
      env {
        PRIMARY = "db.service.consul"
        STANDBY = "standby.db.service.consul"
      }
      template {
        destination = "local/admin"
        data        = "{{ range service \"admin.db\" }}{{ .Address }}:{{ .Port }}{{ end }}"
        change_mode = "noop"
      }
    }
  }
}
