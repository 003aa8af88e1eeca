# Required: the image that you built from the Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []
replicas: 3

# A Secret that you create, mounted at /etc/leasegate/secrets. It holds master-key,
# operator-token and whatever else `config` refers to.
secretName: leasegate

tls:
  # A kubernetes.io/tls Secret for the listeners. A renewed certificate needs no restart.
  secretName: leasegate-tls
  # Only where a mesh encrypts between pods.
  plaintext: false

# The gateway's configuration; `redis` is required. The chart sets listen, tls, data_dir,
# drain_delay and drain_timeout. Pods reload a change, and roll if it needs a restart.
# public_url defaults to the Service; give forward_proxy and postgres theirs yourself.
# forward_proxy also needs ca_cert_file and ca_key.
config:
  master_key: file:/etc/leasegate/secrets/master-key
  admin:
    operators:
      - {name: operator, token: "file:/etc/leasegate/secrets/operator-token"}
  # A pod's folder goes with the pod, so the lasting copy is what your log collector keeps.
  audit: {stdout: true, retention: 1d}

drain:
  # New calls are still served for this long, while the pod leaves its Service.
  delaySeconds: 10
  # Calls and streams that are still open after this long are cut off.
  timeoutSeconds: 60

workloadIdentity:
  # Entra: the client ID that trusts this chart's ServiceAccount. Azure's webhook
  # then supplies the token that `workload_identity: {}` reads.
  azureClientId: ""
  # Any other provider: a token for this audience is kept at /var/run/secrets/leasegate/token.
  audience: ""

networkPolicy:
  enabled: true
  # NetworkPolicy peers. An empty list admits nobody.
  callers:
    - podSelector: {matchLabels: {leasegate/caller: "true"}}
  # Who reaches the admin listener: Prometheus, and the ingress of the console.
  operators: []
  # NetworkPolicy egress rules, for DNS, Redis, identity providers and upstreams.
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 443}, {port: 6379}]
      to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# For CA files and per-identity secrets.
extraVolumes: []
extraVolumeMounts: []
