# Its image's entrypoint takes a subcommand, and notes each step in /alloc.
job "pantry" {
  type = "batch"

  group "pantry" {
    task "work" {
      driver = "docker"
      user   = "smith"
      config {
        image        = "localhost:5000/pantry:1"
        network_mode = "host"
        args         = ["work"]
      }
    }

    task "stock" {
      driver = "docker"
      lifecycle {
        hook = "poststart"
      }
      config {
        image        = "localhost:5000/pantry:1"
        network_mode = "host"
        args         = ["stock"]
      }
    }

    task "tidy" {
      driver = "docker"
      lifecycle {
        hook = "poststop"
      }
      config {
        image        = "localhost:5000/pantry:1"
        network_mode = "host"
        args         = ["tidy"]
      }
    }
  }
}
