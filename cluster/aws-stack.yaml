# A CloudFormation template, not a Ray cluster file. docs/cluster.md has the command that deploys it.
# Its security group and instance profile have the names that `ray up` looks up, so cluster/gpu.yaml needs no IDs.
AWSTemplateFormatVersion: "2010-09-09"
Description: The security group of a tabmixer cluster, and the IAM role of its head node.

Parameters:
  SshCidr:
    Type: String
    Description: The IPv4 range that may connect over SSH, such as 203.0.113.7/32.
    AllowedPattern: '^(\d{1,3}\.){3}\d{1,3}/([89]|[12]\d|3[0-2])$'
    ConstraintDescription: must be an IPv4 CIDR block with a prefix length from 8 to 32
  ClusterName:
    Type: String
    Description: The cluster_name in cluster/gpu.yaml.
    Default: tabmixer
    AllowedPattern: '^\w[\w-]*$'
  InstanceProfileName:
    Type: String
    Description: >-
      The default applies to every Ray cluster in the account that names no profile.
      Any other name must also be the head's IamInstanceProfile in cluster/gpu.yaml.
    Default: ray-autoscaler-v1
  VpcId:
    Type: String
    Description: The VPC of the cluster's subnets. Empty selects the region's default VPC.
    Default: ""

Conditions:
  UseDefaultVpc: !Equals [!Ref VpcId, ""]

Resources:
  # Ray adds its own rules, including SSH from any address, only to a group that has no ingress rule.
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: !Sub ray-autoscaler-${ClusterName}
      GroupDescription: SSH from one address range, and all traffic between the nodes
      VpcId: !If [UseDefaultVpc, !Ref AWS::NoValue, !Ref VpcId]
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshCidr}
  # A separate resource, because a group cannot reference itself.
  IntraClusterIngress:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt SecurityGroup.GroupId
      SourceSecurityGroupId: !GetAtt SecurityGroup.GroupId
      IpProtocol: "-1"

  # Workers have no instance profile, so the role needs no iam:PassRole.
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # This action supports no resource-level permissions.
              - Sid: ListInstances
                Effect: Allow
                Action: ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringEquals: {"aws:RequestedRegion": !Ref AWS::Region}
              - Sid: LaunchTaggedInstances
                Effect: Allow
                Action: ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:RequestTag/ray-cluster-name": !Ref ClusterName}
              # A launch is authorized for each resource that it uses, and Ray tags only the instance.
              - Sid: UseLaunchResources
                Effect: Allow
                Action: ec2:RunInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${SecurityGroup.GroupId}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  # A shared subnet belongs to another account.
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              # Without this condition, the head could tag any instance and then terminate it.
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
                Condition:
                  StringEquals: {"ec2:CreateAction": RunInstances}
              - Sid: ManageTaggedInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/ray-cluster-name": !Ref ClusterName}
              # An account's first spot request creates this role with the caller's permissions.
              - Sid: CreateSpotServiceRole
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}
  HeadInstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Ref InstanceProfileName
      Roles: [!Ref HeadRole]

Outputs:
  SecurityGroupId:
    Description: The group that `ray up` should list under "EC2 Security groups".
    Value: !GetAtt SecurityGroup.GroupId
