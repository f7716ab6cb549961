# breakfix-autoscaler --config examples/autoscaler.yaml --check
listen: 0.0.0.0:5200
cert-ca: /etc/breakfix-autoscaler/ca.crt
cert-public-key: /etc/breakfix-autoscaler/tls.crt
cert-private-key: /etc/breakfix-autoscaler/tls.key
maxNode: 10
default-machine: t3a.medium
machines:
  t3a.medium: { vcpus: 2, memsize: 4096, diskType: gp3, diskSize: 20, price: 0.04 }
kubeadm:
  address: 192.0.2.10:6443
  token: abcdef.0123456789abcdef
  ca: sha256:0000000000000000000000000000000000000000000000000000000000000000
ssh-infos:
  user: ubuntu
  ssh-private-key: /etc/breakfix-autoscaler/ssh-key
aws:
  batch:
    region: eu-west-1
    ami: ami-12345678
    keyName: cluster
    network:
      eni: [{ subnets: [subnet-1111, subnet-2222], securityGroup: sg-1234 }]
hosts:
  rack:
    blade-1:
      address: 192.0.2.21
      host-key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
