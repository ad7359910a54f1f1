# tachy on Ray Serve: `serve deploy deploy/serve.yaml`. See docs/deployment.md.
proxy_location: EveryNode
http_options:
  host: 127.0.0.1 # 0.0.0.0 for other machines; then set TACHY_API_KEY on every node.
  port: 8000
  keep_alive_timeout_s: 75
logging_config:
  enable_access_log: false # tachy logs a line of its own for each request.
applications:
  - name: tachy
    route_prefix: /
    import_path: tachy.cluster.serve:build
    args: # The options of `tachy serve`. Serve's concurrency, queue and drain time follow from them.
      model: nvidia/parakeet-tdt-0.6b-v3
      device: cuda
      max_streams: 256
      max_requests: 1024
      drain_seconds: 300
    deployments:
      - name: tachy
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8 # One GPU each.
          target_ongoing_requests: 100 # Uploads and open sockets on one replica.
          upscale_delay_s: 10
          downscale_delay_s: 600
