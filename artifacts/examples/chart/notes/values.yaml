image: nginx:1.27
replicas: 1
# A Service is made only if this is true.
expose: false
# If this is empty, each member gets a random one.
password: ""
