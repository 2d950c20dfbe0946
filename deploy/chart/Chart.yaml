apiVersion: v2
name: ccguard
description: Stops HTTP floods at Envoy and Envoy Gateway
version: 0.1.0
