"""What the declaration of an aclnn operator is made of."""
