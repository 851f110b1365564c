# One task runs while its pod is still starting, since the next waits for its second start. No crash is allowed.
job "early" {
  update {
    min_healthy_time = "1s"
  }

  group "app" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    task "agent" {
      driver = "docker"
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "cat /local/mode >>/alloc/data/starts; trap 'exit 1' TERM; sleep 3600 & wait"]
      }
      template {
        destination = "local/mode"
        data        = "{{ key \"agent/mode\" }} "
      }
    }

    task "await" {
      driver = "docker"
      lifecycle {
        hook = "prestart"
      }
      config {
        image   = "busybox:1.37"
        command = "sh"
        args    = ["-c", "until grep -q second /alloc/data/starts; do sleep 1; done"]
      }
    }

    task "main" {
      driver = "docker"
      config {
        image   = "busybox:1.37"
        command = "sleep"
        args    = ["3600"]
      }
    }
  }
}
