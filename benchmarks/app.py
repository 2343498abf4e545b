def slider(device):
    return []
