# What Tutti does with each field of the Kubernetes kinds that decide where a pod runs, by the client's type.
#   modelled:   Tutti reads it. If it has a type of its own, that is listed too.
#   irrelevant: it has no bearing on whether a pod fits or may keep its devices.
#   unknown:    the simulator answers Unknown when it meets the field.
#   limit:      it can bear on fit and is not read. docs/fit.md says so.

V1ResourceSlice: {modelled: spec}
V1ResourceSliceSpec:
  modelled: allNodes devices driver nodeName nodeSelector pool sharedCounters skipNodeOperations
  # A device's own node selection is used whenever its slice has none.
  irrelevant: partitionTypeAttribute perDeviceNodeSelection
V1ResourcePool: {modelled: generation name resourceSliceCount}
V1CounterSet: {modelled: counters name}
V1Counter: {modelled: value}
V1Device:
  modelled: allNodes allowMultipleAllocations attributes bindingConditions bindingFailureConditions bindsToNode
    capacity consumesCounters name nodeName nodeSelector taints
  unknown: nodeAllocatableResources
V1DeviceAttribute: {modelled: bool bools int ints string strings version versions}
V1DeviceCapacity: {modelled: requestPolicy value}
V1CapacityRequestPolicy: {modelled: default validRange validValues}
V1CapacityRequestPolicyRange: {modelled: max min step}
V1DeviceCounterConsumption: {modelled: compatibilityGroups counterSet counters}
V1DeviceTaint: {modelled: effect key value, irrelevant: timeAdded}

V1DeviceTaintRule: {modelled: spec, irrelevant: status}
V1DeviceTaintRuleSpec: {modelled: deviceSelector taint}
V1DeviceTaintSelector: {modelled: device driver pool}

V1DeviceClass: {modelled: spec}
V1DeviceClassSpec: {modelled: config extendedResourceName selectors}
V1DeviceClassConfiguration: {modelled: opaque}
V1OpaqueDeviceConfiguration: {modelled: driver parameters}
V1DeviceSelector: {modelled: cel}
V1CELDeviceSelector: {modelled: expression}

V1ResourceClaimTemplate: {modelled: spec}
V1ResourceClaimTemplateSpec: {modelled: spec}
ResourceV1ResourceClaim: {modelled: spec status}
V1ResourceClaimSpec: {modelled: devices}
V1DeviceClaim: {modelled: config constraints requests}
V1DeviceClaimConfiguration: {modelled: opaque requests}
V1DeviceConstraint: {modelled: distinctAttribute matchAttribute requests}
V1DeviceRequest: {modelled: exactly firstAvailable name}
V1ExactDeviceRequest:
  modelled: adminAccess allocationMode capacity count deviceClassName selectors tolerations
  unknown: derivedAttributes
V1DeviceSubRequest:
  modelled: allocationMode capacity count deviceClassName name selectors tolerations
  unknown: derivedAttributes
V1CapacityRequirements: {modelled: requests}
V1DeviceToleration: {modelled: effect key operator tolerationSeconds value}
V1ResourceClaimStatus: {modelled: allocation reservedFor, irrelevant: devices}
V1ResourceClaimConsumerReference: {modelled: apiGroup name resource uid}
V1AllocationResult: {modelled: allocationTimestamp devices nodeSelector}
V1DeviceAllocationResult: {modelled: config results}
V1DeviceAllocationConfiguration: {modelled: opaque requests source}
V1DeviceRequestAllocationResult:
  modelled: adminAccess bindingConditions bindingFailureConditions consumedCapacity device driver pool request
    shareID skipNodeOperations tolerations

V1Node: {modelled: spec status}
V1NodeSpec:
  modelled: taints unschedulable
  irrelevant: configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID
V1Taint: {modelled: effect key value, irrelevant: timeAdded}
V1NodeStatus:
  modelled: allocatable capacity conditions declaredFeatures
  irrelevant: addresses config daemonEndpoints features images nodeInfo phase runtimeHandlers volumesInUse
  limit: volumesAttached
V1NodeCondition: {modelled: status type, irrelevant: lastHeartbeatTime lastTransitionTime message reason}

V1Pod: {modelled: spec status}
V1PodSpec:
  modelled: activeDeadlineSeconds affinity containers hostNetwork hostUsers initContainers nodeName nodeSelector
    overhead preemptionPolicy priority priorityClassName resourceClaims resources restartPolicy runtimeClassName
    schedulerName schedulingGates schedulingGroup terminationGracePeriodSeconds tolerations
    topologySpreadConstraints volumes
  irrelevant: automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
    evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets os readinessGates
    securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
V1PodSchedulingGroup: {modelled: podGroupName}
V1Container:
  modelled: name ports resources restartPolicy restartPolicyRules volumeMounts
  irrelevant: args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
    securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices
    workingDir
V1ContainerPort: {modelled: containerPort hostIP hostPort protocol, irrelevant: name}
V1ContainerRestartRule: {modelled: action, irrelevant: exitCodes}
V1VolumeMount:
  modelled: bindMountOptions
  irrelevant: mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr
V1ResourceRequirements: {modelled: limits requests, irrelevant: claims}
V1PodResourceClaim: {modelled: name resourceClaimName resourceClaimTemplateName}
V1PodSchedulingGate: {modelled: name}
V1Toleration: {modelled: effect key operator tolerationSeconds value}
V1Affinity: {modelled: nodeAffinity podAffinity podAntiAffinity}
V1NodeAffinity:
  modelled: preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution
V1PreferredSchedulingTerm: {modelled: preference weight}
V1NodeSelector: {modelled: nodeSelectorTerms}
V1NodeSelectorTerm: {modelled: matchExpressions matchFields}
V1NodeSelectorRequirement: {modelled: key operator values}
V1PodAffinity: &between-pods
  modelled: requiredDuringSchedulingIgnoredDuringExecution
  irrelevant: preferredDuringSchedulingIgnoredDuringExecution
V1PodAntiAffinity: *between-pods
V1PodAffinityTerm:
  modelled: labelSelector matchLabelKeys mismatchLabelKeys namespaceSelector namespaces topologyKey
V1LabelSelector: {modelled: matchExpressions matchLabels}
V1LabelSelectorRequirement: {modelled: key operator values}
V1TopologySpreadConstraint:
  modelled: labelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey
    whenUnsatisfiable
V1Volume:
  modelled: ephemeral name persistentVolumeClaim
  irrelevant: azureFile cephfs configMap csi downwardAPI emptyDir fc flexVolume flocker gitRepo glusterfs hostPath
    image nfs photonPersistentDisk projected quobyte scaleIO secret storageos
  limit: awsElasticBlockStore azureDisk cinder gcePersistentDisk iscsi portworxVolume rbd vsphereVolume
V1PersistentVolumeClaimVolumeSource: {modelled: claimName, irrelevant: readOnly}
V1EphemeralVolumeSource: {modelled: volumeClaimTemplate}
V1PersistentVolumeClaimTemplate: {modelled: spec}
V1PersistentVolumeClaimSpec:
  modelled: accessModes resources selector storageClassName volumeMode volumeName
  irrelevant: dataSource dataSourceRef
  limit: volumeAttributesClassName
V1VolumeResourceRequirements: {modelled: requests, irrelevant: limits}

V1PodStatus:
  modelled: allocatedResources conditions containerStatuses extendedResourceClaimStatus initContainerStatuses
    nodeAllocatableResourceClaimStatuses nominatedNodeName phase reason resourceClaimStatuses resources
  irrelevant: ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass resize
    startTime volumeHealth
V1PodCondition:
  modelled: lastTransitionTime message reason status type
  irrelevant: lastProbeTime observedGeneration
V1ContainerStatus:
  modelled: allocatedResources allocatedResourcesStatus name resources
  irrelevant: containerID image imageID lastState ready restartCount started state
    stopSignal user volumeMounts
V1ResourceStatus: {modelled: resources, irrelevant: name}
V1ResourceHealth: {modelled: health resourceID, irrelevant: message}
V1PodResourceClaimStatus: {modelled: name resourceClaimName}
V1PodExtendedResourceClaimStatus: {modelled: resourceClaimName, irrelevant: requestMappings}
V1NodeAllocatableResourceClaimStatus: {modelled: containers mapping overhead, irrelevant: resourceClaimName}
V1NodeAllocatableMappedResources: {modelled: name quantity}
V1NodeAllocatableOverheadResources: {modelled: name perContainer perPod}
