apiVersion: v2
name: leasegate
description: A fleet of Leasegate gateways on a Redis that you provide
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
