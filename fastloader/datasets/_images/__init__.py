"""ImageFolder and ImageList: datasets with a file for each image, and the reader of CSV lists."""
