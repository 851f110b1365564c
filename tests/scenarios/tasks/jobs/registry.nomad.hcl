# Tells what the image localhost:5000/pantry:1 runs, as its registry would.
job "registry" {
  type = "system"

  group "registry" {
    task "serve" {
      driver = "docker"
      config {
        image        = "busybox:1.37"
        network_mode = "host"
        command      = "httpd"
        args         = ["-f", "-p", "127.0.0.1:5000", "-h", "/local"]
      }
      template {
        destination = "local/v2/pantry/manifests/1"
        data        = jsonencode({ config = { digest = "sha256:1" } })
      }
      template {
        destination = "local/v2/pantry/blobs/sha256:1"
        data        = jsonencode({ config = { Entrypoint = ["/pantry"] } })
      }
    }
  }
}
