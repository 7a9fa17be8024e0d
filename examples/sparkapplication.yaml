# The driver starts only when its three executors fit too.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: sparkapplication
  annotations:
    tutti.dev/min-member: all
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: spark:4.0.0
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  driver: {cores: 1, memory: 1g, serviceAccount: spark}
  executor:
    instances: 3
    cores: 1
    memory: 1g
    template:
      spec:
        containers:
          - name: spark-kubernetes-executor
            resources: {claims: [{name: gpu}]}
        resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
